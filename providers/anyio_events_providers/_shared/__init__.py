"""What two or more wires have in common."""
