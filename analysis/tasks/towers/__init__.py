"""Block towers: is a distractor with the sample's stability harder to reject?"""
