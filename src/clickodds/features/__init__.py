"""Cells to examples: spelling, buckets, words, crosses, the text tokenizers and sampling."""
