"""Values, and the wrapper that makes a formula into a public call."""
