"""Settings: their declaration, and loading them from files and flags."""
