"""What people decide and review: waivers, holds, rule versions, diffs, replays, drills and incident reports."""
