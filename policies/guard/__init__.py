"""The guard, which stands between any policy and the motors. docs/safety.md gives its promise."""
