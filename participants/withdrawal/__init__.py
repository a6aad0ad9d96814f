"""Withdrawal: erasing a participant's data, and the records that keep it out afterwards."""
