"""From response tables to a results section: exclusions, statistics, figures, report and exports."""
