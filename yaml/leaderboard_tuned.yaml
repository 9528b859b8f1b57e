title: Leaderboard on fresh splits, with an equal search for every defense
include: [fresh_splits.yaml, settings/leaderboard.yaml]
