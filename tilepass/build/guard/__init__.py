"""The range guard, which a build tests with hard inputs and fits to what gets through."""
