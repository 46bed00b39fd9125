"""What every text-to-speech recipe shares: corpora, audio, speaking and scoring."""
