"""Generation with a language model: a prefill, and then a pass for each token while the cache grows."""
