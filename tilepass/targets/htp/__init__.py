"""Qualcomm's Hexagon compiler, simulator and emulator, on this computer."""
