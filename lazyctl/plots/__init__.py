"""The figures behind `.plot()` methods. They import no model."""
