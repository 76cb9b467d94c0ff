"""The saved format and log reading. Knows no model class."""
