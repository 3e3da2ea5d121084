"""The acoustic segment model: GMMs, HMM units, decoding, Baum-Welch, MAP and LLRs."""
