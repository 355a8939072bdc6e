"""Values that can be searched, printed and saved, and the errors that name a mistake."""
