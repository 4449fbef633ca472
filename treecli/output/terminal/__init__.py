"""What commands show: notes, progress bars, tables, trees and charts."""
