"""MetaCompose (Scirea et al. 2017): themes by rule and evolution, performed for the mood. Nothing in it is trained."""
