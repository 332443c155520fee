"""Pure: (snapshot, policy, now) gives findings, previews and plans. It reads and writes nothing."""
