"""What every text-to-speech recipe shares: text, corpora, audio, speaking and scoring."""
