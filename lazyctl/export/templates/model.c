void ${name}_step(State *state, const double *drivers, double *y) {
    ${simulate_step}(&parts_of(state)->simulator, (Vector){(double *)drivers, ${NAME}_DRIVERS},
            (Vector){y, ${NAME}_OUTPUTS});
}
