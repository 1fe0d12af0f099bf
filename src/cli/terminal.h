/* Control sequences of the VT100, which every terminal in use understands. */
#pragma once

#define CURSOR_HOME "\033[H"
#define CURSOR_TO_ROW "\033[%dH"
#define CURSOR_UP "\033[A"
#define CURSOR_DOWN_OR_SCROLL "\033D"
#define CURSOR_SAVE "\0337" /* with the colours */
#define CURSOR_RESTORE "\0338"
#define SCROLL_ALL_ROWS "\033[r" /* both move the cursor */
#define SCROLL_TO_ROW "\033[1;%dr"
#define ERASE_LINE "\033[2K"
#define ERASE_BELOW "\033[J"
#define WRAP_OFF "\033[?7l"
#define WRAP_ON "\033[?7h"
#define STYLE_PLAIN "\033[0m"
#define STYLE_INVERSE "\033[7m"
