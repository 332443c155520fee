"""Plans that a person asks for directly, and not as a finding's remedy: scale, pause, restore and purge."""
