"""What a skill can do, what it hides, whose skills may be used, and who signed them."""
