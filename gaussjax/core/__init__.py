"""What every model shares: pytrees, checks, precision, faults and factorisations."""
