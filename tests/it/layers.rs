//! The order in which modules and files may import each other.
