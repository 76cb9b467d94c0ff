"""Dense linear algebra, the QP and the Riccati equation."""
