"""What a build says of itself: its verdict, or where it failed."""
