"""Plots and reports. Importing a module of this folder may load matplotlib."""
