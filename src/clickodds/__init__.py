"""Ad click prediction with FTRL-Proximal, from raw logs to the auction."""
