"""Plans and elements as JSON values, with no code for any one operator."""
