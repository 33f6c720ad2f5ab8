"""Everything that talks SQL. `link` runs in the root process; the rest in its unprivileged child."""
