/* The parts of the page that are the same for every report. */
#ifndef COMMANDS_GATE_PAGE_ASSETS_H
#define COMMANDS_GATE_PAGE_ASSETS_H

extern const char page_style[];
extern const char page_summary_start[];
extern const char page_controls[];
extern const char page_script[];

#endif
