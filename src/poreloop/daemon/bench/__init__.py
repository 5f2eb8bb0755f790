"""What people check and measure before an experiment."""
