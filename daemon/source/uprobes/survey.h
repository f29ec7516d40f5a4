/* Has a worker find the sites in each file of a recording, and makes one plan of their answers. */
#pragma once

#include <sys/stat.h>

#include "source/uprobes/plan.h"

typedef struct SurveyedFile {
    struct Survey *survey;
    struct stat status;
    Wishes wishes;
    Buffer argument;
    Job *job;
    Error refusal; /* why a guess is left out */
} SurveyedFile;

/* Its user zeroes it, and sets the first two members. */
typedef struct Survey {
    const SourceSetup *setup;
    /* Called once, after the start has returned. It may release the survey. */
    void (*done)(struct Survey *survey, int result, const Error *error);
    ARRAY(SurveyedFile) files;
    size_t answers;
    Plan plan;
} Survey;

int survey_start(Survey *survey, Error *error);
void survey_release(Survey *survey);
