package source

import "testing"

func TestCursorCountsCharactersInAnyOrder(t *testing.T) {
	file := &File{Text: BOM + "é😀a\n\nb"}
	places := []struct{ offset, line, column int }{{3, 1, 1}, {5, 1, 2}, {9, 1, 3}, {10, 1, 4}, {11, 2, 1}, {12, 3, 1}, {13, 3, 2}}
	cursor := file.Cursor()
	for _, from := range places {
		for _, to := range places {
			if got := cursor.Pos(from.offset); got != (Pos{file, from.line, from.column}) {
				t.Errorf("Pos(%d) = %d:%d", from.offset, got.Line, got.Column)
			}
			if got := cursor.Offset(to.line, to.column); got != to.offset {
				t.Errorf("Offset(%d, %d) = %d, want %d", to.line, to.column, got, to.offset)
			}
		}
	}
	if cursor.Offset(1, 99) != 10 || cursor.Offset(99, 1) != 13 || cursor.Pos(99) != (Pos{file, 3, 2}) {
		t.Error("a place past an end is not held to that end")
	}
}
