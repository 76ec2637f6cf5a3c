"""The ways to do a Gaussian process's linear algebra, behind one interface."""
