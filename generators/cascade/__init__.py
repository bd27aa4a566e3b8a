"""The cascade: columns are drawn in turn, each by a few boosted left-or-right decisions."""
