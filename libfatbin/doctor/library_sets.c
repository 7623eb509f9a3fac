#include "doctor/library_sets.h"

#include "base/system.h"
#include "base/text.h"
#include "doctor/frameworks.h"

/* "128" is CUDA 12.8. */
static unsigned take_cuda(struct bytes *text) {
    unsigned digits;
    return text_take_number(text, &digits) && digits < 1000 ? VERSION(digits / 10, digits % 10) : 0;
}

/* 0 for a file that is no member. */
static unsigned cuda_of_member(const struct library_set *set, const char *path) {
    struct bytes name = bytes_of_text(path_name(path));
    return set->stem && text_take(&name, set->stem) ? take_cuda(&name) : 0;
}

/* The last before it, or else the first after it, in the same major version. */
static bool is_nearer(unsigned cuda, unsigned best, unsigned wanted) {
    if (version_major(cuda) != version_major(wanted))
        return false;
    return !best || (cuda <= wanted ? best > wanted || cuda > best : best > wanted && cuda < best);
}

static void choose(struct survey *survey, struct framework *framework) {
    const struct library_set *set = &framework->description->set;
    struct set_choice *choice = &framework->choice;
    const char *override = survey->is_local ? survey_variable(survey, set->variable) : NULL;
    struct bytes given = bytes_of_text(override ? override : "");
    const struct framework *torch = &survey->frameworks.items[FRAMEWORK_TORCH];
    choice->wanted = override ? take_cuda(&given) : torch->cuda;
    /* Beside a PyTorch without CUDA it loads none. */
    choice->is_known = choice->wanted || (torch->title && !torch->has_gpu_code);
    bool takes_nearest = !override && text_contains(framework->build_file, set->nearest_if);
    choice->is_overridden = override != NULL;
    string_list members = {0};
    survey_expand(survey, framework->directory,
                  SURVEY_FORMAT(survey, "%s*.%s", set->stem, survey->windows ? "dll" : "so"),
                  &members);
    struct buffer list = {.pool = &survey->pool, .error = survey->error};
    unsigned last = 0;
    FOR_EACH (member, &members) {
        unsigned cuda = cuda_of_member(set, *member);
        choice->has_old |= strstr(path_name(*member), set->old_suffix) != NULL;
        if (takes_nearest ? is_nearer(cuda, choice->cuda, choice->wanted) : cuda == choice->wanted)
            choice->cuda = cuda;
        if (cuda && cuda != last)
            buffer_format(&list, "%s%s", list.content.count ? ", " : "", version_name(cuda).text);
        last = cuda;
    }
    survey_check(survey, !list.failed);
    choice->versions = buffer_text(&list);
}

void library_sets_survey(struct survey *survey) {
    FOR_EACH (framework, &survey->frameworks) {
        const struct library_set *set = &framework->description->set;
        if (set->stem && survey->root && framework->directory &&
            framework->version >= set->first_version)
            choose(survey, framework);
    }
}

bool library_set_loads(struct survey *survey, const char *path, const struct arch *gpu) {
    const struct framework *owner = frameworks_owner(survey, path);
    const struct library_set *set = owner ? &owner->description->set : NULL;
    unsigned cuda = owner && owner->choice.is_known ? cuda_of_member(set, path) : 0;
    if (!cuda)
        return true;
    bool wants_old = owner->choice.has_old && gpu && gpu->number < set->new_gpu;
    return cuda == owner->choice.cuda &&
           wants_old == (strstr(path_name(path), set->old_suffix) != NULL);
}

bool library_set_counts(struct survey *survey, const struct node *binary, const struct arch *gpu) {
    return !binary->excluded && library_set_loads(survey, survey_location(survey, binary), gpu);
}
