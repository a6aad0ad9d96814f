"""The task-independent stage of the analysis: participants' scores, compared across the study's groups and sessions."""
