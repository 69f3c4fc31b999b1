"""What builds on counted patterns: ranking, approximate patterns, strata, shuffles, findings."""
