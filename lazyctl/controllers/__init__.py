"""One shared loop, and each control law in its own file."""
