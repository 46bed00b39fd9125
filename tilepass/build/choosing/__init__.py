"""What each step may ship, and the gate that admits the first of it."""
