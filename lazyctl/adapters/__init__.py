"""Work inside other tools: python-control, gymnasium, a real-time loop and OPC UA."""
