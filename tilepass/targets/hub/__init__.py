"""A real device, through Qualcomm AI Hub."""
