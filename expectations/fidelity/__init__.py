"""How closely synthetic rows follow the real ones."""
