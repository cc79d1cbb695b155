"""`fit` beside other samplers that give an evidence."""
