"""The one loop, and what it needs from the device."""
