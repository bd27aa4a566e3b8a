"""The report: one HTML file that opens offline, in a version for analysts and one for operators."""
