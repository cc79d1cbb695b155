"""The named methods: their honesty over all problems, and their speed beside their peers."""
