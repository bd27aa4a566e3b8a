"""What database sources and destinations share: tables' definitions, connections, and the spelling of cells."""
