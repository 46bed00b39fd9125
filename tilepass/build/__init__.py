"""The stages from an exported model to a checked package."""
