#define ${NAME}_OUTPUTS ${outputs}
#define ${NAME}_DRIVERS ${drivers} /* the inputs, and then the measured disturbances */

/* From the drivers at this sample, put the outputs at the next one in y. */
void ${name}_step(${name}_state *state, const double *drivers, double *y);
