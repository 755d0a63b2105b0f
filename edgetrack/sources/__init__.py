"""Video sources. Each source type's library is imported only when that type is used."""
